"""What every layer needs: errors, settings, secrets and background work. It imports no other layer."""
