-- The rows that a source's database is going to send again, because they lie within its lookback.
create table recent_rows (
    source varchar not null,
    hash ubigint not null        -- of the whole row, as it was last read
);
