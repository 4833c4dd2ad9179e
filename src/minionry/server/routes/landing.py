"""Routes for landing."""

from fastapi import APIRouter

router = APIRouter(tags=["landing"])
