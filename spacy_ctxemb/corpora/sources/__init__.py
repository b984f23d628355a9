"""What holds the data: text files, JSON, workbooks, frames and objects in memory."""
