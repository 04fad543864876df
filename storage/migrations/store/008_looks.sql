-- The experiments' results, which had a file each; store.py brings those in.
-- In all these tables, `run` wrote the row, which tells publishing whether it has it already.

-- One row an experiment: what its looks were made from, and what is known of the open one alone.
create table summaries (
    experiment varchar, run integer,
    counted_as varchar,              -- the counting fingerprint
    fingerprint varchar,
    definition varchar,
    batches varchar,                 -- JSON: the batch of each source
    circumstances varchar,           -- JSON; see state/experiments.py
    control varchar,
    arms varchar[],
    primary_metric varchar,
    units_to_verdict bigint,
    days_to_verdict double,
    verdict_in_time boolean,
    verdict_wider varchar,
    verdict_narrower varchar,
    survives_prior boolean,
    prior_conflict varchar
);

-- See counting/carried.py. Without it, the experiment is counted afresh.
create table carried (experiment varchar, run integer, packed blob using compression uncompressed);

create table looks (
    experiment varchar, run integer,
    look integer,
    closed boolean,
    as_of timestamp,
    units bigint,
    verdict varchar,
    verdict_arm varchar,
    reason varchar using compression uncompressed,
    srm_p double,
    enrolled bigint[],
    in_several_arms bigint,
    since timestamp,                 -- the first enrolment
    by_phase bigint[],               -- each phase's units by arm, one after another
    digest ubigint                   -- of all that it is estimated from
);

-- For a ratio or a quantile, these are the totals of a mean with the same error.
create table totals (
    experiment varchar, run integer,
    metric varchar,
    look integer,
    arm tinyint,
    n bigint,
    converters bigint,               -- NULL where a source of totals does not say
    total double,
    m2 double,
    absolute double,
    -- After variance reduction and phases. NULL stands for the raw ones.
    adjusted struct(n double, converters double, total double, m2 double, absolute double)
);

create table arms (
    experiment varchar, run integer,
    metric varchar,
    look integer,
    arm varchar,
    closed boolean,
    n bigint,
    converters bigint,
    total double,
    mean double,
    prob_best double,
    regret double,
    conjugate_prob_best double,
    conjugate_regret double,
    cap double
);

create table trajectory (
    experiment varchar, run integer,
    metric varchar,
    look integer,
    arm varchar,
    closed boolean,
    as_of timestamp,
    units bigint,
    naive_lift double, naive_low double, naive_high double,
    naive_diff double, naive_diff_low double, naive_diff_high double,
    p_value double,
    conjugate_lift double, conjugate_low double, conjugate_high double,
    conjugate_diff double, conjugate_diff_low double, conjugate_diff_high double,
    conjugate_prob double, conjugate_risk double,
    shrunk_lift double, shrunk_low double, shrunk_high double,
    shrunk_diff double, shrunk_diff_low double, shrunk_diff_high double,
    shrunk_prob double, shrunk_risk double,
    sequence_low double, sequence_high double, sequence_diff_low double, sequence_diff_high double,
    adjusted_lift double, adjusted_low double, adjusted_high double, adjusted_diff double,
    adjusted_prob double, adjusted_risk double, variance_left double
);

create table fates (
    experiment varchar, run integer,
    metric varchar, source varchar, reason varchar, label varchar, rows bigint
);

create table notes (
    experiment varchar, run integer,
    metric varchar, reason varchar, units bigint, detail varchar
);

create table doubts (
    experiment varchar, run integer,
    doubt varchar, metric varchar, source varchar, accepted boolean, text varchar
);

create table segments (
    experiment varchar, run integer,
    metric varchar, segment varchar, value varchar, arm varchar, units bigint,
    naive_lift double, shrunk_lift double, shrunk_low double, shrunk_high double,
    shrunk_prob double, harmed double
);

create table since_exposure (
    experiment varchar, run integer,
    metric varchar, arm varchar, day smallint, units bigint,
    lift double, low double, high double, diff double, diff_low double, diff_high double
);

-- A store that is put back from a backup now brings its own looks.
alter table sources drop column tokens;

-- The ids that stay out; see events/erased.py.
create table erased (hash uhugeint not null, is_alias boolean not null);
