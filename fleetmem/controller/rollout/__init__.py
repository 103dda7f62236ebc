"""Takes hosts from what they are to what the inventory describes, or back."""
