"""Importing users' own files."""

from typing import TYPE_CHECKING

from crowdtrace.core.features import lazy_exports

if TYPE_CHECKING:
    from crowdtrace.features.imports.commands import COMMANDS
    from crowdtrace.features.imports.options import UploadKind, UploadOptions
    from crowdtrace.features.imports.preview import Choices, Preview, UnreadableError, preview_upload
    from crowdtrace.features.imports.stages import STAGES
    from crowdtrace.features.imports.tables import TABLES
    from crowdtrace.features.imports.uploads import (
        MOST_UPLOAD_BYTES,
        Upload,
        find_upload,
        keep_upload,
        list_uploads,
        options_of,
    )
else:
    __getattr__ = lazy_exports(__name__)
