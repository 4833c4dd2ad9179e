"""Routes for workflows."""

from fastapi import APIRouter

router = APIRouter(tags=["workflows"])
