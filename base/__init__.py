"""What every layer needs: errors, settings, secrets and ways to wait. It imports none of them."""
