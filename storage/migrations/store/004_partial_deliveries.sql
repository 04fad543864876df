-- Digests of the parts that have arrived: one for each recipient and piece of a long message.
alter table deliveries add column reached varchar[];
-- When the pause ends that the channel has asked for.
alter table deliveries add column paused_until timestamp;
