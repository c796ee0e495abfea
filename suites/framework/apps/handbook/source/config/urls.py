from django.urls import path
from handbook.views import PageView, RevisionView

urlpatterns = [
    path("api/pages/<str:slug>/", PageView.as_view()),
    path("api/pages/<str:slug>/revisions/<int:number>/", RevisionView.as_view()),
]
