"""Tables, text summaries and plots of evaluation results."""
