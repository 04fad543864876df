-- Reads a number as people and spreadsheets write it.

-- Without its currency, and with a plain leading sign.
create or replace temp macro bare_number(t) as regexp_replace(
    regexp_replace(
        translate(lower(t), '−–－’０１２３４５６７８９．，' || chr(160) || chr(8201) || chr(8239),
            '---''0123456789.,   '),
        ' ?(?:\b[a-z]{1,2}\p{Sc}|\p{Sc}|usd|eur|gbp|jpy|cny|inr|cad|aud|nzd|chf|sek|nok|dkk|pln|czk'
            || '|huf|brl|mxn|sgd|hkd|krw|zar|kr\.?|zł|kč) ?',
        ' '
    ).regexp_replace('^([-+(]?) | (\)?)$', '\1\2', 'g'),
    '^\(([^-+]*)\)$|^([^-+]+)-$',
    '-\1\2'
);

create or replace temp macro with_point(bare) as if(
    regexp_full_match(bare,
        '[-+]?(\d*|[1-9]\d{0,2}([, '']\d{3})+|[1-9]\d?(,\d\d)+,\d{3})(\.\d*)?(e[-+]?\d+)?'),
    try_cast(translate(bare, ', ''', '') as decimal(38, 15)),
    null
);

create or replace temp macro with_comma(bare) as with_point(translate(bare, '.,', ',.'));

-- `comma` is the file's decimal mark. Unless `strict`, a value that fits only the other is read too.
create or replace temp macro read_number(t, comma, strict) as case
    when t is null then null
    when t >= 'A' and lower(t) in ('true', 't', 'yes', 'y') then 1::decimal(38, 15)
    when t >= 'A' and lower(t) in ('false', 'f', 'no', 'n') then 0::decimal(38, 15)
    -- The usual decimal comma, spared the patterns below.
    when contains(t, ',') and (comma or not strict) and regexp_full_match(t, '-?\d+,\d\d?')
        then try_cast(replace(t, ',', '.') as decimal(38, 15))
    else coalesce(
        if(contains(t, ',') or (comma and contains(t, '.')), null, try_cast(t as decimal(38, 15))),
        list_transform([bare_number(t)], lambda bare: coalesce(
            if(comma, with_comma(bare), with_point(bare)),
            case when strict then null when comma then with_point(bare) else with_comma(bare) end
        ))[1]
    )
end;

-- In a list, so that `number` is worked out once.
create or replace temp macro bounded(number, most) as
    list_transform([number], lambda x: if(abs(x) <= most, x, null))[1];

create or replace temp macro number_clue(t) as case
    when not (contains(t, '.') or contains(t, ',')) then null
    when not contains(t, ',') and t not like '%.___' and try_cast(t as double) is not null
        then 'point'
    when regexp_full_match(t, '-?\d{1,20},\d\d?') then 'comma'
    else list_transform([bare_number(t)], lambda bare: case
        when with_point(bare) is null then if(with_comma(bare) is null, null, 'comma')
        when with_comma(bare) is null then 'point'
        when with_point(bare) <> with_comma(bare) then if(contains(bare, ','), '1,234', '1.234')
    end)[1]
end;
