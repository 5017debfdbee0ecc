"""Quirks of particular programs' exports."""

import gzip
import io
from datetime import datetime, timedelta

import xlsxwriter


def sheet_of(times):
    file = io.BytesIO()
    with xlsxwriter.Workbook(file, {"default_date_format": "yyyy-mm-dd hh:mm"}) as book:
        sheet = book.add_worksheet()
        sheet.write_row(0, 0, ["time", "load"])
        for row, time in enumerate(times, 1):
            sheet.write_row(row, 0, [time, row])
    return file.getvalue()


def test_times_dragged_down_in_excel_stay_in_their_hour(read):
    drifting = timedelta(minutes=30, milliseconds=-5)
    trace = read(sheet_of(datetime(2024, 5, 1) + row * drifting for row in range(6)))
    assert trace.values.tolist() == [1.5, 3.5, 5.5]


def test_times_under_a_second_apart_are_not_rounded(read):
    times = [datetime(2024, 5, 1) + timedelta(seconds=row / 4) for row in range(8)]
    assert read(sheet_of(times), step="1s").values.tolist() == [2.5, 6.5]


def test_the_cloudwatch_console_with_labels_that_begin_with_a_digit(read):
    file = (
        "Id,m1,m2\nStatusCode,Complete,Complete\nMessages,,\n"
        "Full label,AWS/ApiGateway 4XXError,AWS/ApiGateway 5XXError\nLabel,4XXError,5XXError\n"
    ) + "".join(f"2024/05/01 {hour:02}:00:00,1,{hour}\n" for hour in range(8))
    assert read(file, column="5XXError").values.tolist() == list(range(8))


def test_influxdb_annotations_are_not_the_header(read):
    file = (
        "#group,false,false,true,false,false,true\n"
        "#datatype,string,long,dateTime:RFC3339,dateTime:RFC3339,double,string\n"
        "#default,mean,,,,,\n,result,table,_start,_time,_value,_field\n"
    ) + "".join(f",,0,2024-05-01T00:00:00Z,2024-05-01T0{h}:00:00Z,{h},cpu\n" for h in range(8))
    assert read(file).values.tolist() == list(range(8))


def test_a_pandas_series_without_names(read):
    file = ",0\n2024-05-01 00:00:00+02:00,3\n2024-05-01 01:00:00+02:00,4\n"
    assert read(file).values.tolist() == [3, 4]


def test_a_compressed_file_gets_one_message(cli, tmp_path):
    (tmp_path / "load.gz").write_bytes(gzip.compress(bytes(range(256)), mtime=0))
    (message,) = cli("inspect", "load.gz", status=2).stderr.splitlines()
    assert "unpack it" in message
