alter table summary add column verdict_in_time boolean;
alter table summary add column clock varchar;          -- JSON; see counting/clock.py
alter table summary add column circumstances varchar;  -- JSON; see registry.py

-- See analysis/doubts/facts.py. An update adds its differences, so rows must be summed.
create table tally (
    fact varchar not null,
    metric varchar,
    source varchar not null,
    label varchar,
    arm tinyint,
    hour integer,                    -- since 1970
    rows bigint,
    units bigint
);

create table doubts (
    doubt varchar not null,
    metric varchar,
    source varchar,
    accepted boolean not null,
    text varchar not null
);
