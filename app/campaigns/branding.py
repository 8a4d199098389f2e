"""What a team adds to its reports: its name and logo, and a comment."""

from io import BytesIO

from PIL import Image, ImageOps

from app.ingest.names import tidy_name
from app.records.errors import Refusal
from app.records.reports import Brand, Comment
from app.records.results import Period
from app.store.branding import MAX_BRAND_NAME_LENGTH, brand_of, comments_of, save_brand, save_comment
from app.store.campaigns import Campaign
from app.store.database import transaction

LOGO_FORMATS = ("PNG", "JPEG", "WEBP")  # an SVG may hold scripts
MAX_LOGO_BYTES = 2_000_000
MAX_LOGO_PIXELS = 16_000_000
LOGO_SIZE = (600, 150)  # as stored: sharp in print at the size that the report shows it
MAX_COMMENT_LENGTH, MAX_COMMENT_LINES = 500, 4  # what fits on the sheet
MAX_COMMENTS = 500


def set_brand(team_id: int, name: str, logo: bytes | None, *, keep_logo: bool = True) -> bool:
    """Return whether anything changed. Without a new logo, the old one stays or goes as `keep_logo` says."""
    name = tidy_name(name, "name", MAX_BRAND_NAME_LENGTH)
    old = brand_of(team_id) or Brand()
    brand = Brand(name, as_logo(logo) if logo else old.logo if keep_logo else None)
    with transaction():
        save_brand(team_id, brand)
    return brand != old


def as_logo(picture: bytes) -> bytes:
    """Drawn anew as a small PNG, so that nothing but its pixels reaches a reader."""
    if len(picture) > MAX_LOGO_BYTES:
        raise Refusal(f"A logo can be up to {MAX_LOGO_BYTES // 10**6} MB.", "logo")
    try:
        with Image.open(BytesIO(picture), formats=LOGO_FORMATS) as image:
            if image.width * image.height > MAX_LOGO_PIXELS:
                raise Image.DecompressionBombError
            logo = ImageOps.exif_transpose(image).convert("RGBA")
    except Image.DecompressionBombError:
        raise Refusal(f"A logo can have up to {MAX_LOGO_PIXELS // 10**6} megapixels.", "logo") from None
    except (OSError, ValueError, SyntaxError):
        raise Refusal("That file is not a whole PNG, JPEG or WebP picture.", "logo") from None
    logo.thumbnail(LOGO_SIZE)
    logo.info.clear()
    logo.save(stored := BytesIO(), "PNG")
    return stored.getvalue()


def set_comment(campaign: Campaign, span: Period, text: str) -> bool:
    """Return whether anything changed. An empty text removes it."""
    lines = [line for each in text.splitlines() if (line := tidy_name(each, "text", len(each)))]
    comment = Comment(span, "\n".join(lines))
    if len(comment.text) > MAX_COMMENT_LENGTH or len(lines) > MAX_COMMENT_LINES:
        most = f"{MAX_COMMENT_LENGTH} characters in {MAX_COMMENT_LINES} paragraphs"
        raise Refusal(f"To fit on the sheet, a comment can have up to {most}.", "text")
    stored = {other.span: other.text for other in comments_of(campaign)}
    if lines and span not in stored and len(stored) >= MAX_COMMENTS:
        raise Refusal(f"A campaign can have {MAX_COMMENTS} comments. Empty an old one first.", "text")
    with transaction():
        save_comment(campaign, comment)
    return comment.text != stored.get(span, "")
