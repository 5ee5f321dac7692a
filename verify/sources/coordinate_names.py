"""The names that identify a coordinate's role in gridded files and in the columns of tables."""

from enum import Flag, auto


class NameScope(Flag):
    """The kinds of input in which a name identifies a role."""

    GRIDS = auto()
    TABLES = auto()


GRIDS, TABLES = NameScope.GRIDS, NameScope.TABLES
BOTH = GRIDS | TABLES

# Rows of (role, scope, names). A table takes the first matching name of each role, and assigns the roles in
# this order. Some names have one scope because they denote data in the other: a dimension "pressure" is a
# level, but a column "pressure" contains measurements.
COORDINATE_NAMES = (
    ("station", TABLES, "station station_id stations_id sid stn stn_id stid site site_id wmo wmo_id icao"),
    ("station", TABLES, "staid station_code station_number location location_id id station_name"),
    ("latitude", BOTH, "lat latitude"),
    ("latitude", TABLES, "station_lat station_latitude"),
    ("latitude", GRIDS, "lats nav_lat xlat"),
    ("longitude", BOTH, "lon longitude"),
    ("longitude", TABLES, "long lng station_lon station_longitude"),
    ("longitude", GRIDS, "lons nav_lon xlong"),
    ("y", GRIDS, "y rlat grid_latitude south_north"),
    ("x", GRIDS, "x rlon grid_longitude west_east"),
    ("area", GRIDS, "area cell_area tarea areacella areacello"),
    ("elevation", BOTH, "elevation elev altitude alt station_height station_elevation"),
    ("elevation", TABLES, "model_elevation"),
    ("elevation", GRIDS, "station_altitude"),
    ("init", BOTH, "init init_time init_date initial_time initialization_time"),
    ("init", TABLES, "fcdate fcst_dttm fcst_date"),
    ("init", BOTH, "reftime reference_time forecast_reference_time base_time issue_time"),
    ("init", TABLES, "issue_date issued run run_time"),
    ("init", GRIDS, "indexing_time start_date sdate"),
    ("lead", BOTH, "lead lead_time leadtime step prediction_timedelta forecast_period fhour"),
    ("lead", TABLES, "fhr fxx"),
    ("lead", BOTH, "forecast_hour lead_hour lead_hours"),
    ("lead", TABLES, "lead_time_hours lead_h"),
    ("lead", BOTH, "lead_day lead_days"),
    ("lead", TABLES, "lead_minutes horizon"),
    ("lead", GRIDS, "lead_month lead_months lead_year lead_years forecastmonth"),
    ("time", BOTH, "valid_time validtime valid_date"),
    ("time", TABLES, "valid_datetime valid_dttm valid obs_time observation_time"),
    ("time", BOTH, "datetime"),
    ("time", TABLES, "timestamp"),
    ("time", BOTH, "date"),
    ("time", TABLES, "obs_date datum"),
    ("time", BOTH, "time"),
    ("time", GRIDS, "times xtime time_counter"),
    ("case", GRIDS, "case"),
    ("clock", TABLES, "time hour hr hh"),
    ("year", TABLES, "year yyyy"),
    ("month", TABLES, "month"),
    ("day", TABLES, "day"),
    ("minute", TABLES, "minute"),
    ("member", BOTH, "member number realization realisation ensemble_member ens"),
    ("member", TABLES, "mbr"),
    ("member", GRIDS, "members ens_number ensemble member_id sample"),
    ("level", BOTH, "level pressure_level isobaricinhpa plev"),
    ("level", GRIDS, "levels isobaric lev pressure"),
    ("variable", TABLES, "variable parameter param element var"),
    ("units", TABLES, "units unit"),
    ("system", TABLES, "system model fcst_model"),
)
# With these lead coordinates, "time" is the initial time, as in WeatherBench 2 and cfgrib.
# With CF's forecast_period, it is the valid time.
LEADS_FROM_TIME = ("prediction_timedelta", "step")


def get_names_by_role(scope: NameScope) -> dict[str, list[str]]:
    """Return the lowercase names of each role in `scope`, in order of precedence."""
    names_by_role: dict[str, list[str]] = {}
    for role, row_scope, names in COORDINATE_NAMES:
        if scope in row_scope:
            names_by_role.setdefault(role, []).extend(names.split())
    return names_by_role
