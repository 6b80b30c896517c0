"""The same as `geocrack qgis-plugin`, from the source folder: python qgis_plugin/build.py [ZIP]"""

import sys

from geocrack.results.qgis_plugin import write_plugin

print(write_plugin(sys.argv[1] if sys.argv[1:] else "dist"))
