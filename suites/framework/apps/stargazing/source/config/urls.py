from django.urls import path
from stargazing.views import AvailabilityView, BookingView, CancellationView

urlpatterns = [
    path("api/bookings/", BookingView.as_view()),
    path("api/bookings/<int:pk>/cancel/", CancellationView.as_view()),
    path("api/domes/<str:slug>/availability/", AvailabilityView.as_view()),
]
