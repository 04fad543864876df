create table sources (
    source varchar not null,
    batch integer not null,      -- rises by one whenever the source's rows change
    oldest integer not null,     -- the earliest batch whose rows can still be told; older readers start over
    latest_time timestamp        -- the latest time among the rows that count
);

create table files (
    id integer not null,
    source varchar not null,
    path varchar not null,
    status varchar not null,     -- loaded, duplicate, refused, replaced or withdrawn
    columns varchar[] not null,  -- column_key of each
    rows bigint not null,        -- all that were read, the set-aside ones included
    problem varchar,
    run integer not null
);

create table set_aside (
    source varchar not null,
    file integer not null,
    line bigint,
    reason varchar not null,     -- unreadable, future or blank
    detail varchar
);
