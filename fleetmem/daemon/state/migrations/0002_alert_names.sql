-- Alerts and silences may now name cannot_check, controller_failing and spend_limit_reached.
-- A reader of format 1 would call such a record damaged, and advise moving the file away. It must refuse it instead.
PRAGMA user_version = 2;
