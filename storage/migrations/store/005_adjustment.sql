-- NULL in the runs from before there was any adjustment.
alter table history add column adjusted_lift double;
alter table history add column adjusted_low double;
alter table history add column adjusted_high double;
alter table history add column adjusted_diff double;
alter table history add column adjusted_prob double;
alter table history add column adjusted_risk double;
alter table history add column variance_left double;
