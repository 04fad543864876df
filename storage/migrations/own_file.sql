-- Copies the results of the experiment `name` from the file that it had up to store format 7.
insert into store.summaries by name
select getvariable('name') as experiment, 0 as run, counted_as.split(' ')[-1] as counted_as,
    * exclude (stamp, clock, counted_as)
from experiment.summary;

insert into store.looks by name
select getvariable('name') as experiment, 0 as run, * exclude (written, place, ahead)
from experiment.looks join experiment.enrolment using (look) order by look;

insert into store.totals by name
select getvariable('name') as experiment, 0 as run, * exclude (counted, sum, mean, cap)
from experiment.totals;

insert into store.arms by name
select getvariable('name') as experiment, 0 as run, own.*, closed
from experiment.arms as own join experiment.enrolment using (look), experiment.summary
order by look, list_position(summary.arms, arm);

insert into store.trajectory by name
select getvariable('name') as experiment, 0 as run, own.*, closed, as_of, units
from experiment.trajectory as own
join experiment.enrolment using (look)
join experiment.looks using (look), experiment.summary
order by look, list_position(summary.arms, arm);

insert into store.fates by name select getvariable('name') as experiment, 0 as run, * from experiment.fates;
insert into store.notes by name select getvariable('name') as experiment, 0 as run, * from experiment.notes;
insert into store.doubts by name select getvariable('name') as experiment, 0 as run, * from experiment.doubts;
insert into store.segments by name select getvariable('name') as experiment, 0 as run, * from experiment.segments;
insert into store.since_exposure by name select getvariable('name') as experiment, 0 as run, * from experiment.since_exposure;
