create table sources (
    source varchar not null,
    batch integer not null,      -- rises by one whenever the source's rows change
    oldest integer not null,     -- the earliest batch whose rows can still be told; older readers start over
    latest_time timestamp,       -- the latest time among the rows that count
    rules varchar                -- JSON: the settings by which its rows were last read
);

create table files (
    id integer not null,
    source varchar not null,
    path varchar not null,
    status varchar not null,     -- loaded, duplicate, refused, replaced or withdrawn
    columns varchar[] not null,  -- column_key of each
    rows bigint not null,        -- all that were read, the set-aside ones included
    problem varchar,
    run integer not null,
    stamp varchar,               -- size and times on disk; NULL once the path holds another file
    opened_with varchar,         -- JSON: the source's delimiter, encoding and sheet at the time
    bookmark varchar             -- JSON: how far it has been read
);

-- What one run read of one file. A growing file has several.
create table parts (
    id integer not null,
    source varchar not null,
    file integer not null,
    digest varchar not null,     -- of the file's whole text at the time
    provisional boolean not null,  -- a last line without a line end; read again if the file grows
    day_first boolean not null,
    decimal_comma boolean not null,
    rows bigint not null,
    used bigint not null,        -- the rows that some experiment or metric would use
    clues map(varchar, varchar) not null,  -- what its values say about their spelling
    removed integer              -- as in the events; gone once those are purged
);

-- The line of a part's row at `position`, from 0. Later rows follow on, up to the next anchor.
create table anchors (
    part integer not null,
    position bigint not null,
    line bigint not null
);

create table set_aside (
    source varchar not null,
    file integer not null,
    line bigint,
    reason varchar not null,     -- unreadable, future or blank
    detail varchar,
    part integer,
    stored boolean,              -- whether it has all its fields, and so is among the events
    used boolean,                -- NULL where it is too broken to tell
    due timestamp                -- the time of a future row
);
