"""One series, saved in every form, gives the same clean series."""

import io
import json
from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import polars as pl
import pytest
import xlsxwriter
from hypothesis import given
from hypothesis import strategies as st

from forebandit.sources import read_trace

HOUR = timedelta(hours=1)
BERLIN = ZoneInfo("Europe/Berlin")
# Three days across the end of daylight saving, with a gap.
START = datetime(2024, 10, 26, tzinfo=UTC)
POINTS = [(START + at * HOUR, 950.25 + 37.5 * (at % 11)) for at in range(72) if at != 40]
CLEAN = "timestamp,value\n" + "".join(f"{at:%FT%TZ},{value}\n" for at, value in POINTS)
LOCAL = {"timezone": "Europe/Berlin"}


def table(
    time=lambda at: f"{at:%F %T}",
    value=str,
    sep=",",
    header=("timestamp", "value"),
    end="\n",
    points=POINTS,
):
    rows = [header] * bool(header) + [(time(at), value(number)) for at, number in points]
    return end.join(sep.join(row) for row in rows) + end


def local(spelling):
    return lambda at: at.astimezone(BERLIN).strftime(spelling)


def german(value):
    return f"{value:,.2f}".translate(str.maketrans(",.", ".,"))


def workbook(*, title=False, cover=False, as_text=False):
    file = io.BytesIO()
    with xlsxwriter.Workbook(file, {"default_date_format": "yyyy-mm-dd hh:mm"}) as book:
        if cover:
            book.add_worksheet("About").write(0, 0, "Load of the shop")
        sheet = book.add_worksheet("Load")
        if title:
            sheet.write(0, 0, "Load in October")
        top, left = (3, 1) if title else (0, 0)
        sheet.write_row(top, left, ["Time", "Load"])
        for row, (at, value) in enumerate(POINTS, top + 1):
            cells = [at.replace(tzinfo=None), value]
            sheet.write_row(row, left, list(map(str, cells)) if as_text else cells)
        if title:
            sheet.write_row(top + len(POINTS) + 1, left, ["Total", sum(v for _, v in POINTS)])
    return file.getvalue()


def parquet(times):
    file = io.BytesIO()
    frame = pl.DataFrame(POINTS, ["at", "load"], orient="row")
    frame.with_columns(times(pl.col("at")), tags=pl.lit([1, 2])).write_parquet(file)
    return file.getvalue()


def prometheus(metric, shift):
    values = [[(at + shift).timestamp(), str(value)] for at, value in POINTS]
    return [{"metric": metric, "values": values}]


def whole_reply(result):
    return json.dumps({"status": "success", "data": {"resultType": "matrix", "result": result}})


def metric_data(points, status="Complete"):
    times, values = [at.isoformat() for at, _ in points], [value for _, value in points]
    return {
        "Id": "m1",
        "Label": "Load",
        "Timestamps": times,
        "Values": values,
        "StatusCode": status,
    }


GRID = [(START + at * HOUR, dict(POINTS).get(START + at * HOUR)) for at in range(72)]
FORMS = {
    "clean": (CLEAN, {}),
    "bom, crlf": ("\ufeff" + table(end="\r\n", header=('"TIME"', '"Value"')), {}),
    "bare cr": (table(end="\r"), {}),
    "no last line break": (table().rstrip(), {}),
    "no header": (table(header=()), {}),
    "utf-16 tsv": (table(sep="\t", end="\r\n").encode("utf-16"), {}),
    "windows-1252": (
        table(header=("Zeit", "Größe €"), sep=";").encode("cp1252"),
        {"column": "größe €"},
    ),
    "sep line": ("sep=;\n" + table(local("%d.%m.%Y %H:%M"), german, ";"), LOCAL),
    "titles": ("Load, by hour\nExported,2024-11-01\n\n" + table().replace("5\n", "5\n\n", 3), {}),
    "units row": (table().replace("\n", "\nUTC,req/s\n", 1), {"column": "value"}),
    "totals": (table() + ",\nTotal,80000\nAverage,1100\n", {}),
    "joined exports": (table(points=POINTS[:50]) + table(points=POINTS[45:]), {"aggregate": "sum"}),
    "spaces": (table(sep=", ", value=lambda value: f'"{value}"'), {}),
    "trailing separator": (table(end=",\n"), {}),
    "row numbers": (
        "".join(
            f"{at or ''},{line}\n" for at, line in enumerate(table(header=("t", "x")).splitlines())
        ),
        {},
    ),
    "newest first": (table(local("%F %T"), points=POINTS[::-1]), LOCAL),
    "offsets": (table(lambda at: at.astimezone(BERLIN).isoformat()), {}),
    "american": (table(local('"%m/%d/%Y, %I:%M:%S %p"'), lambda value: f'"{value:,}"'), LOCAL),
    "month names": (table(lambda at: f"{at:%d %b %Y %H:%M}"), {}),
    "kibana": (table(lambda at: f'"{at:%b %d, %Y @ %T}.000"'), {}),
    "javascript": (table(local("%a %b %d %Y %T GMT%z")), {}),
    "abbreviations": (table(local("%F %T %Z")), LOCAL),
    "date and time apart": (table(lambda at: f"{at:%F,%T}", header=("Date", "Time", "Load")), {}),
    "date and hour apart": (
        table(lambda at: f"{at:%F},{at.hour}", header=("day", "hr", "load")),
        {"column": "load"},
    ),
    "go": (table(local("%F %T %z %Z")), {}),
    "headings like patterns": (table(header=("^t.*$", "*")) + "\n", {}),
    "compact": (table(lambda at: f"{at:%Y%m%d%H%M}"), {}),
    "compact hours": (table(lambda at: f"{at:%Y%m%d%H}"), {}),
    "day numbers": (table(lambda at: f"{at.timestamp() / 86400 + 25569:.8f}"), {}),
    "unix seconds": (table(lambda at: f"{at.timestamp():.0f}", header=()), {}),
    "unix milliseconds": (table(lambda at: f"{at.timestamp():.0f}000"), {}),
    "unix nanoseconds": (table(lambda at: f"{at.timestamp():.0f}000000000"), {}),
    "from zero": (table(lambda at: str((at - START) // HOUR * 3600)), {"start": "2024-10-26"}),
    "no times": (
        "load\n" + "".join(f"{value or ''}\n" for _, value in GRID),
        {"step": "1h", "start": START},
    ),
    "no times, commas": (
        "load\n" + "".join(f"{german(value) if value else ''}\n" for _, value in GRID),
        {"interval": "1h", "start": START},
    ),
    "nulls": (table(value=lambda value: str(value or "null"), points=GRID), {}),
    "percent": (table(value=lambda value: f"{value}%"), {}),
    "scaled": (table(value=lambda value: f"{value / 1000} K" if value >= 1000 else str(value)), {}),
    "narrow spaces": (table(value=lambda value: german(value).replace(".", "\u202f"), sep=";"), {}),
    "grafana long": (
        "Series;Time;Value\n"
        + table(lambda at: f"web;{at:%F %T}", sep=";", header=())
        + table(lambda at: f"db;{at:%F %T}", lambda _: "1", ";", ()),
        {"column": "WEB"},
    ),
    "long, local": (
        "at,tier,load\n"
        + "".join(
            f"{local('%F %R')(at)},{tier},{value if tier == 'b' else 1}\n"
            for at, value in POINTS
            for tier in "ab"
        ),
        {"column": "b", **LOCAL},
    ),
    "repeated names": (
        table(value=lambda value: f"1,{value}", header=("Time", "x", "x")),
        {"column": "x#2"},
    ),
    "added up": (
        table(value=lambda value: f"100,{value - 100},7", header=("Time", "web1", "web2", "db")),
        {"column": "web*"},
    ),
    "end-stamped csv": (table(lambda at: f"{at + HOUR:%F %T}"), {"stamped": "end"}),
    "xlsx": (workbook(), {}),
    "xlsx report": (workbook(title=True, cover=True), {}),
    "xlsx text": (workbook(as_text=True), {}),
    "parquet": (
        parquet(lambda at: at.dt.convert_time_zone("Asia/Tokyo").dt.cast_time_unit("ns")),
        {},
    ),
    "parquet local": (
        parquet(lambda at: at.dt.convert_time_zone("Europe/Berlin").dt.replace_time_zone(None)),
        LOCAL,
    ),
    "parquet unix": (parquet(lambda at: at.dt.epoch("ms")), {}),
    "prometheus rate": (whole_reply(prometheus({}, HOUR)), {}),
    "prometheus rule": (whole_reply(prometheus({"__name__": "job:load:rate1h"}, HOUR)), {}),
    "prometheus gauge": (whole_reply(prometheus({"__name__": "load"}, 0 * HOUR)), {}),
    "prometheus list": (json.dumps(prometheus({"job": "web"}, HOUR)).encode("utf-16"), {}),
    "cloudwatch": (json.dumps({"MetricDataResults": [metric_data(POINTS[::-1])]}), {}),
    "cloudwatch pages": (
        json.dumps([metric_data(POINTS[30:], "PartialData"), metric_data(POINTS[:30])]),
        {},
    ),
    "cloudwatch statistics": (
        json.dumps(
            {
                "Datapoints": [
                    {"Timestamp": at.isoformat(), "Sum": value, "Unit": "Count"}
                    for at, value in POINTS[1::2] + POINTS[::2]
                ]
            }
        ),
        {},
    ),
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_same_series(read, form):
    content, flags = FORMS[form]
    trace = read(content, **flags)
    assert trace.to_csv() == CLEAN
    assert trace.gaps == 1


@given(
    st.lists(st.floats(-1e12, 1e12), min_size=2, max_size=30),
    st.sampled_from([",", ";", "\t"]),
    st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "cp1252"]),
    st.sampled_from(["\n", "\r\n", "\r"]),
    st.text("aéßµ€\u00a0'=<[", min_size=1, max_size=6).map(lambda text: f"x{text}x"),
)
def test_numbers_and_names_survive_any_dialect(tmp_path_factory, values, sep, encoding, end, name):
    points = [(START + at * HOUR, value) for at, value in enumerate(values)]
    path = tmp_path_factory.getbasetemp() / "dialect"
    path.write_bytes(table(sep=sep, end=end, header=("time", name), points=points).encode(encoding))
    trace = read_trace(path, decimal_comma=False)
    assert (trace.name, trace.values.tolist()) == (name, values)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize("name", ["Größe €", "é", "µs – p95", "<meta charset='koi8-r'> é"])
def test_names_survive_each_encoding(read, name, encoding):
    assert read(f"time,{name}\n2024-05-01 00:00,1\n".encode(encoding)).name == name


@pytest.mark.parametrize("heading", ["time", "\ufefftime", "époque"])
def test_a_byte_order_mark_changes_nothing(tmp_path, heading):
    (path := tmp_path / "load").write_bytes(f"\ufeff{heading}{CLEAN[9:]}".encode())
    assert read_trace(path).to_csv() == CLEAN
