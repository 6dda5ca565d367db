"""What each known tool's files hold. A profile is recognised by its marks, and no name is guessed."""
