"""What all GenICam cameras share, whichever library reaches them: settings, triggers and pairing."""
