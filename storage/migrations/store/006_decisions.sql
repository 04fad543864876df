-- What the team did with a concluded experiment.
alter table experiments add column shipped varchar;
alter table experiments add column note varchar;
