# From the repository's root:  conda env create -f environment.yml
name: wxverify
channels:
  - conda-forge
  - nodefaults
dependencies:
  - python>=3.11
  - cartopy
  - cartopy_offlinedata
  - cf-units
  - cftime
  - dask-core
  - distributed
  - fasteners
  - h5py
  - jinja2
  - matplotlib-base
  - netcdf4
  - numba
  - numpy
  - pandas
  - pillow
  - pyarrow
  - pydantic
  - pyproj
  - pyshp
  - python-eccodes
  - pyyaml
  - rich
  - scipy
  - shapely
  - threadpoolctl
  - typer
  - xarray
  - zarr
  - pip
  - pip:
      - .[all]
