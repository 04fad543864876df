"""`liftwatch init`: drafts a project file from the files themselves."""
