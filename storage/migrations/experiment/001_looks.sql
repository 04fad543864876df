-- One row: what the looks were made from, and what is known of the open look alone.
create table summary (
    stamp varchar not null,          -- the settings and batches together
    counted_as varchar not null,     -- the store and the counting fingerprint
    fingerprint varchar not null,
    definition varchar not null,
    batches varchar not null,        -- JSON: the batch of each source
    control varchar not null,
    arms varchar[] not null,
    primary_metric varchar not null,
    units_to_verdict bigint,
    days_to_verdict double,
    verdict_wider varchar,
    verdict_narrower varchar,
    survives_prior boolean,
    prior_conflict varchar
);

create table enrolment (
    look integer not null,
    closed boolean not null,
    as_of timestamp,
    since timestamp,                 -- the first enrolment
    place bigint,                    -- of the unit that closed the look
    ahead bigint,                    -- units before that place
    enrolled bigint[] not null,
    in_several_arms bigint not null
);

create table totals (
    metric varchar not null,
    look integer not null,
    arm tinyint not null,
    n bigint not null,
    converters bigint,               -- NULL where a source of totals does not say
    total double not null,
    m2 double not null,
    absolute double not null,
    -- The exact sums that the next look builds on; see counting/sums.py.
    exact_total decimal(38, 15),
    exact_absolute decimal(38, 15),
    wholes hugeint,
    parts hugeint,
    wholes_squared hugeint,
    products hugeint,
    parts_squared hugeint
);

create table largest (metric varchar not null, arm tinyint not null, size double not null, key ubigint);

create table fates (
    metric varchar,
    source varchar not null,
    reason varchar not null,
    label varchar,
    rows bigint not null
);

create table notes (metric varchar, reason varchar not null, units bigint, detail varchar not null);

create table looks (
    look integer not null,
    units bigint not null,
    verdict varchar not null,
    verdict_arm varchar,
    reason varchar not null,
    srm_p double,
    written uuid default uuid()      -- tells publishing which looks it has already
);

create table arms (
    metric varchar not null,
    look integer not null,
    arm varchar not null,
    n bigint not null,
    converters bigint,
    total double not null,
    mean double,
    prob_best double,
    regret double,
    conjugate_prob_best double,
    conjugate_regret double
);

create table trajectory (
    metric varchar not null,
    look integer not null,
    arm varchar not null,
    naive_lift double, naive_low double, naive_high double,
    naive_diff double, naive_diff_low double, naive_diff_high double,
    p_value double,
    conjugate_lift double, conjugate_low double, conjugate_high double,
    conjugate_diff double, conjugate_diff_low double, conjugate_diff_high double,
    conjugate_prob double, conjugate_risk double,
    shrunk_lift double, shrunk_low double, shrunk_high double,
    shrunk_diff double, shrunk_diff_low double, shrunk_diff_high double,
    shrunk_prob double, shrunk_risk double,
    sequence_low double, sequence_high double, sequence_diff_low double, sequence_diff_high double
);
