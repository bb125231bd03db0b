-- JSON: the producers and consumers that the alert is about. Empty for everything.
ALTER TABLE alert_subscriptions ADD COLUMN remit TEXT NOT NULL DEFAULT '';
