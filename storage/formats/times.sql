-- Respells a time as ISO 8601: a date, then perhaps a clock time, a fraction and an offset.
-- Minutes and seconds that were not written are `__`, which keeps the time's precision.
-- `list_transform([x], lambda y: ...)[1]` gives x a name, so that it is worked out once.

create or replace temp macro month_number(name) as list_position(
    ['jan', 'feb', 'mar', 'apr', 'may', 'jun', 'jul', 'aug', 'sep', 'oct', 'nov', 'dec'], name[:3]
)::varchar;

create or replace temp macro full_year(year) as case strlen(year)
    when 4 then year
    when 2 then if(year < '70', '20', '19') || year
end;

-- With `strict`, a date that fits only the other order is not read.
create or replace temp macro iso_date(a, b, c, day_first, strict) as try_cast(
    case
        when a >= 'a' then full_year(c) || '-' || month_number(a) || '-' || b
        when strlen(a) = 4 then a || '-' || if(b >= 'a', month_number(b), b) || '-' || c
        when b >= 'a' then full_year(c) || '-' || month_number(b) || '-' || a
        when case
            when strict then day_first
            when try_cast(a as integer) > 12 then true
            when try_cast(b as integer) > 12 then false
            else day_first
        end then full_year(c) || '-' || b || '-' || a
        else full_year(c) || '-' || a || '-' || b
    end as date
)::varchar;

create or replace temp macro iso_clock(f) as if(f.hour = '', '',
    ' ' || lpad(case
        when f.half = '' then f.hour::integer
        when f.hour::integer <= 12 then f.hour::integer % 12 + if(f.half = 'p', 12, 0)
        when f.half = 'p' then f.hour::integer
    end::varchar, 2, '0')
    || ':' || lpad(f.minute, 2, '_') || ':' || lpad(f.second, 2, '_')
    || if(f.fraction = '', '', '.' || f.fraction)
    || case
        when f.sign <> '' then f.sign || lpad(f.hours, 2, '0') || ':' || lpad(f.minutes, 2, '0')
        when f.utc <> '' then 'Z'
        else ''
    end
);

create or replace temp macro iso_from_words(t, day_first, strict) as list_transform(
    [regexp_extract(
        lower(t),
        '^(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*[., ]+)?'
        || '(\d{1,4}|[a-z]{3,9})(?:st|nd|rd|th)?[-/., ]+'
        || '(\d{1,2}|[a-z]{3,9})(?:st|nd|rd|th)?[-/., ]+(\d{1,4})\.?'
        || '(?:(?:t|[ ,_]+(?:at )?)(\d{1,2})(?::(\d\d)(?::(\d\d)(?:[.,](\d+))?)?)?'
        || '(?:\pZ?([ap])\.?m\.?)? ?(z|utc|gmt)?'
        || '(?:([+-])(\d{1,2}):?(\d\d)?(?: [a-z]{3,4}| \([a-z ]+\))?)?)?$',
        ['a', 'b', 'c', 'hour', 'minute', 'second', 'fraction', 'half', 'utc', 'sign', 'hours',
            'minutes']
    )],
    lambda f: iso_date(f.a, f.b, f.c, day_first, strict) || iso_clock(f)
)[1];

-- Seconds, or thousandths of them and so on, since 1970: from 1973 to 2286.
create or replace temp macro iso_from_epoch(t) as case
    when strlen(t) in (9, 10) then make_timestamp(t::bigint * 1000000)::varchar || 'Z'
    when strlen(t) in (12, 13, 15, 16, 18, 19) then strftime(
        make_timestamp(rpad(t, 15 + (strlen(t) % 3)::integer, '0')::bigint), '%Y-%m-%d %H:%M:%S.%fZ'
    )
end;

create or replace temp macro iso_from_digits(t) as case
    -- As seconds since 1970, these would lie in 2033 or later.
    when regexp_full_match(t, '20\d\d(0[1-9]|1[0-2])(0[1-9]|[12]\d|3[01])T?([01]\d|2[0-3])') then
        t[:4] || '-' || t[5:6] || '-' || t[7:8] || ' ' || t[-2:] || ':__:__'
    when regexp_full_match(t, '(19|20)\d{6}(T?\d{6}Z?|T?\d{4})?') then
        t[:4] || '-' || t[5:6] || '-' || t[7:8] || regexp_replace(
            regexp_replace(t[9:], '^T?(\d\d)(\d\d)$', ' \1:\2:__'),
            '^T?(\d\d)(\d\d)(\d\d)', ' \1:\2:\3'
        )
    when regexp_full_match(t, '\d{9,19}') then iso_from_epoch(t)
    when regexp_full_match(t, '\d{9}(\d|\d{3,4})?\.0') then iso_from_epoch(t[:-3])
    when regexp_full_match(t, '\d{9,10}\.\d+') then
        iso_from_epoch(split_part(t, '.', 1) || rpad(split_part(t, '.', 2), 6, '0'))
    -- A spreadsheet's count of days, from 1982 to 2091.
    when regexp_full_match(t, '[3-6]\d{4}(\.0)?') then (date '1899-12-30' + t[:5]::integer)::varchar
    when regexp_full_match(t, '[3-6]\d{4}[.,]\d+') then (
        timestamp '1899-12-30' + to_seconds(round(replace(t, ',', '.')::double * 86400))
    )::varchar
end;

-- `13.03.2026 14:05:00`, perhaps without seconds or clock. Cutting it up is far quicker than
-- `iso_from_words`, and gives the same.
create or replace temp macro iso_from_places(t, day_first, strict) as try_cast(
    if(
        if(strict or (t[:2] > '12') = (t[4:5] > '12'), day_first, t[:2] > '12'),
        concat_ws('-', t[7:10], t[4:5], t[:2]),
        concat_ws('-', t[7:10], t[:2], t[4:5])
    ) as date
)::varchar || t[11:] || if(strlen(t) = 16, ':__', '');

create or replace temp macro iso_time(t, day_first, strict) as case
    when t is null then null
    when t[3] in ('.', '/', '-')
        and regexp_full_match(t, '\d\d[-/.]\d\d[-/.]\d{4}( \d\d:\d\d(:\d\d)?)?')
        then iso_from_places(t, day_first, strict)
    when regexp_full_match(t, '\d{4}-\d\d-\d\d([ T]\d\d:\d\d:\d\d(\.\d+)?(Z|[+-]\d\d(:?\d\d)?)?)?')
        then t
    when regexp_full_match(t, '\d{5,}([.,T]\d+Z?)?') then iso_from_digits(t)
    when regexp_matches(t, '^\d\d?-\d\d?-\d\d(\D|$)') then null  -- the year may be at either end
    else iso_from_words(t, day_first, strict)
end;

create or replace temp macro order_clue(a, b) as case
    when least(a, b) not between 1 and 12 or greatest(a, b) > 31 then null
    when a > 12 then 'day first'
    when b > 12 then 'month first'
    when a <> b then 'day or month'
end;

create or replace temp macro time_clue(t) as case
    when t glob '[0-9][0-9][0-9]*' then null
    when t glob '[0-9][0-9][./][0-9][0-9][./][0-9][0-9]*'
        then list_transform(
            [[t[:2]::integer, t[4:5]::integer]], lambda n: order_clue(n[1], n[2])
        )[1]
    else list_transform(
        [regexp_extract(t, '^(?:[A-Za-z]+[., ]+)?(\d\d?)[-/., ]+(\d\d?)[-/., ]+\d\d', ['a', 'b'])],
        lambda f: order_clue(try_cast(f.a as integer), try_cast(f.b as integer))
    )[1]
end;
