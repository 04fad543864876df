-- For a ratio or a quantile, the other columns are those of a mean with the same error.
alter table totals add column counted bigint;
alter table totals add column sum double;
alter table totals add column mean double;
alter table totals add column cap double;
update totals set counted = n, sum = total, mean = total / nullif(n, 0);

alter table arms add column cap double;

-- See counting/sums/levels.py.
create table levels (
    metric varchar not null,
    value tinyint not null,
    arm tinyint not null,
    start integer not null,
    until integer,
    units double,                    -- when the level was taken; NULL for a fixed one
    elapsed double,
    level decimal(38, 15)
);

-- What each look adds to a quantile's histogram.
create table bins (
    metric varchar not null,
    look integer not null,
    arm tinyint not null,
    stratum smallint not null,
    bin integer not null,
    rows bigint not null,
    lowest double not null,
    highest double not null
);
