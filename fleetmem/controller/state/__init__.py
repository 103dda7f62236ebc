"""What commands remember between runs, in small files of the state folder."""
