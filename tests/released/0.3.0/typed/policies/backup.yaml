keep: {daily: 3, weekly: 1}
to: copies
