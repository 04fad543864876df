alter table tally add column stratum smallint;

-- See counting/sums/parts.py. Rows must be summed.
create table segment_sums (
    metric varchar not null,
    look integer not null,
    segment tinyint not null,
    value varchar not null,
    arm tinyint not null,
    stratum smallint not null,
    n double, y_units double, y_size double, y double, yy double,
    x_units double, x_size double, x double, xx double, xy double
);

create table day_sums (
    metric varchar not null,
    cohort integer not null,
    day smallint not null,
    arm tinyint not null,
    stratum smallint not null,
    y_units hugeint, y_size hugeint, y hugeint, yy hugeint,
    x_units hugeint, x_size hugeint, x hugeint, xx hugeint, xy hugeint
);

create table segments (
    metric varchar not null,
    segment varchar not null,
    value varchar not null,
    arm varchar not null,
    units bigint not null,
    naive_lift double, shrunk_lift double, shrunk_low double, shrunk_high double,
    shrunk_prob double, harmed double
);

create table since_exposure (
    metric varchar not null,
    arm varchar not null,
    day smallint not null,
    units bigint not null,
    lift double, low double, high double, diff double, diff_low double, diff_high double
);
