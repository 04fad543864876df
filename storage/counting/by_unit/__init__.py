"""From events to what each unit did, and why each row counts or does not."""
