"""Images or volumes, joined by columns and tasks from their manifest. Nothing here knows of pixels."""
