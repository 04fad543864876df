-- Tells this store from one that was deleted, whose derived files may still lie about.
create table identity as select uuid()::varchar as id;

create table runs (
    run integer not null,
    command varchar not null,
    started_at timestamp not null,
    finished_at timestamp,           -- NULL if it was killed
    files integer not null,
    rows bigint not null,
    experiments varchar[],           -- those that it updated
    problems varchar[] not null
);

create table experiments (
    experiment varchar not null,
    definition varchar not null,     -- what its next step is to compute
    listed boolean not null,         -- false once the project file has dropped it
    what_if_of varchar,
    overrides varchar,               -- JSON: the settings that a what-if changes
    concluded_at timestamp,
    stamp varchar,                   -- of the looks that the history and the alerts have seen
    open_look varchar,               -- the digest of the one that the history ends with
    updated_run integer,
    rows_seen bigint not null,
    last_rows_at timestamp not null,
    problem varchar
);

create table history (
    run integer not null,
    experiment varchar not null,
    fingerprint varchar not null,
    metric varchar not null,
    look integer not null,
    arm varchar not null,
    closed boolean not null,
    as_of timestamp,
    units bigint not null,
    verdict varchar not null,
    verdict_arm varchar,
    reason varchar not null,
    srm_p double,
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

-- Rows are added, and never changed.
create table alerts (
    id varchar not null,
    experiment varchar not null,
    sequence integer not null,
    kind varchar not null,
    arm varchar,
    look integer not null,
    raised_at timestamp not null,
    message varchar not null,
    evidence varchar not null,
    run integer not null
);

create table standing (id varchar not null);

-- The outbox: one row per alert and channel, added in the transaction that raises the alert.
create table deliveries (
    alert varchar not null,
    channel varchar not null,
    position bigint not null,        -- the order of sending
    attempts integer not null default 0,
    last_attempt_at timestamp,
    delivered_at timestamp,
    error varchar
);
