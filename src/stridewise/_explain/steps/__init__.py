"""What each kind of op did, as small records that hold on to none of the user's arrays."""
