-- The totals after variance reduction and phases. NULL stands for the raw ones.
alter table totals add column adjusted struct(
    n double, converters double, total double, m2 double, absolute double
);

alter table enrolment add column by_phase bigint[];  -- each phase's units by arm, one after another

-- See counting/sums/covariates.py. Unlike its gains, these sums run from the start.
create table covariates (
    metric varchar not null,
    look integer not null,
    arm tinyint not null,
    stratum smallint not null,
    sums double[] not null
);

alter table trajectory add column adjusted_lift double;
alter table trajectory add column adjusted_low double;
alter table trajectory add column adjusted_high double;
alter table trajectory add column adjusted_diff double;
alter table trajectory add column adjusted_prob double;
alter table trajectory add column adjusted_risk double;
alter table trajectory add column variance_left double;
update trajectory set adjusted_lift = naive_lift, adjusted_low = naive_low,
    adjusted_high = naive_high, adjusted_diff = naive_diff, adjusted_prob = conjugate_prob,
    adjusted_risk = conjugate_risk, variance_left = 1;
