"""The state, the stored documents and the lessons. No Qt here."""
