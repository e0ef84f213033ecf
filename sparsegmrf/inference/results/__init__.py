"""What a fit returns, as tables, draws and text."""
