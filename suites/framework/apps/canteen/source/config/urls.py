from canteen.views import TransferView, WalletView
from django.urls import path

urlpatterns = [
    path("api/wallets/<str:code>/", WalletView.as_view()),
    path("api/transfers/", TransferView.as_view()),
]
