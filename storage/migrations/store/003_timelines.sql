-- A random number for each batch, the latest last. A store that was put back repeats batch numbers.
alter table sources add column tokens uinteger[];
-- JSON: the columns that metrics read as numbers, each with the rows that they read.
alter table sources add column numbers varchar;
alter table sources drop column latest_time;
alter table parts drop column used;
alter table parts drop column decimal_comma;
alter table set_aside drop column used;
-- Whether its text was taken for Windows-1252, for want of an `encoding`.
alter table files add column is_western boolean default false;

-- What a column's values in a part say about their decimal mark; see events/numbers.py.
create table marks (
    source varchar not null,
    file integer not null,
    part integer not null,
    name varchar not null,
    clues varchar[] not null,
    comma boolean                -- how the values that read both ways are read; NULL if not at all
);

-- How often rows were erased, and whether the file may still hold their bytes.
create table erasures as select 0 as erasures,
    exists (from files where status = 'withdrawn' or problem like '%unreadable%')
    or exists (from set_aside where not stored)
    or exists (from runs where problems::varchar like '%unreadable%') as pending;

-- Rows that did not split into their fields used to be quoted whole.
create temp macro unquoted(text) as
    regexp_replace(text, '(?s)(not \d+ fields|a quote is out of place): .*', '\1');
update set_aside set detail = unquoted(detail) where not stored;
update files set problem = unquoted(problem);
update runs set problems = list_transform(problems, lambda problem: unquoted(problem));
drop macro temp.unquoted;
