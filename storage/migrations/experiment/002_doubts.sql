alter table summary add column verdict_in_time boolean;
alter table summary add column clock varchar;          -- JSON; see counting/clock.py
alter table summary add column circumstances varchar;  -- JSON; see state/experiments.py

-- See analysis/decision/doubts/facts.py. An update adds its differences, so rows must be summed.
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

-- What the next look builds on; see counting/sums/exact.py. Running experiments are recounted.
create table sums (
    metric varchar not null,
    look integer not null,
    arm tinyint not null,
    stratum smallint not null,
    i tinyint not null,              -- the two of the metric's values that are multiplied
    j tinyint not null,
    n bigint not null,
    converters bigint not null,
    total decimal(38, 15) not null,
    absolute decimal(38, 15) not null,
    wholes_i hugeint, parts_i hugeint, wholes_j hugeint, parts_j hugeint,
    wholes_by_wholes hugeint, wholes_by_parts hugeint, parts_by_parts hugeint
);

create or replace table totals as
select metric, look, arm, n, converters, total, m2, absolute from totals;
