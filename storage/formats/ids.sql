-- Reads the id of a unit or of an event. Each regular expression stands behind a cheaper test,
-- which nearly all clean ids fail.

create or replace temp macro is_placeholder(t) as case
    when strlen(t) <= 15 then t not between '0' and ':' and strlen(t) not in (8, 10, 11, 12, 13, 14)
        and list_contains([
        'null', '(null)', '<null>', 'none', '(none)', 'nil', '<nil>', 'undefined', '(not set)', '\n',
        'nan', 'na', '<na>', 'n/a', '#n/a', '-', 'unknown', 'anonymous', 'guest', '[object object]'
    ], lower(t))
    when contains(t, '00000000') then regexp_full_match(t, '\{?0{8}(-?0{4}){3}-?0{12}\}?')
    else false
end;

-- With neither a mark nor a sign, `12E3` and `1234e567` are codes.
create or replace temp macro is_scientific(t) as if(
    t < ':' and (contains(t, '.') or contains(t, '+') or contains(t, ',')),
    regexp_full_match(t, '-?[1-9]([.,]\d+[eE]\+?|[eE]\+)\d\d?'),
    false
);

create or replace temp macro scientific_value(t) as try_cast(replace(t, ',', '.') as double);

-- Whether the digits that a scientific id leaves out can only be zeros. Java writes 12345670 as
-- `1.234567E7`, and R 100000 as `1e+05`; but spreadsheets and printf round, and write a plus.
create or replace temp macro keeps_all_digits(t) as list_transform(
    [{
        'decimals': strlen(regexp_extract(t, '[.,](\d+)', 1)),
        'power': try_cast(regexp_extract(t, '\d+$') as integer)
    }],
    lambda f: abs(scientific_value(t)) <= 2 ** 53 and case
        when f.decimals >= f.power then true
        when contains(t, '+') then f.decimals <= 1 and f.power <= 10
        else f.power - f.decimals <= 4 or f.power <= 10
    end
)[1];

create or replace temp macro has_lost_digits(t) as
    if(is_scientific(t), not keeps_all_digits(t), false);

create or replace temp macro read_id(t) as case
    when is_placeholder(t) then null
    when strlen(t) in (32, 36, 38) then case
        when lower(t) = t then t
        when regexp_full_match(t, '(?i)\{?[0-9a-f]{8}(-?[0-9a-f]{4}){3}-?[0-9a-f]{12}\}?')
            then lower(t)
        else t
    end
    when t >= ':' or not (contains(t, '.') or contains(t, '+') or contains(t, ',')) then t
    -- A table with a gap in a column of integers is saved with `7.0` for the id 7.
    when suffix(t, '0') and regexp_full_match(t, '-?\d+(\.0+|,00?)') then rtrim(t, '0')[:-2]
    when contains(t, ',') and regexp_full_match(t, '[1-9]\d{0,2}(,\d{3})+(\.0+)?')
        then replace(split_part(t, '.', 1), ',', '')
    when is_scientific(t) then if(
        keeps_all_digits(t) and scientific_value(t) % 1 = 0, scientific_value(t)::bigint::varchar, t
    )
    else t
end;
