"""Routes for chat."""

from fastapi import APIRouter

router = APIRouter(tags=["chat"])
