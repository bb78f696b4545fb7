"""Excel workbooks, which are zip archives of XML files called parts.

    parts      the archive to XML elements
    workbook   those elements to sheets, and their cells as text
    calendar   the styles that show dates, and those dates as text
    sheets     the choice of a sheet, and its rows as a `Source`

A small workbook can stand for a huge one in many ways. openpyxl builds an object for all that a
file describes, at a cost that cannot be bounded from outside. So only its knowledge of dates and
number formats is used, and the cells are read here, in one pass and within `limits`.
"""

MAGIC = b"PK\x03\x04"
