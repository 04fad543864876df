"""What the name of a column, a file or a value hints at.

In each list an earlier hint is a stronger one. `buy*` is any word that begins so, `user_agent` two
words in a row, and a hint in a script without spaces any part of the name.
"""

import re
import unicodedata
from collections.abc import Collection
from functools import cache

# Ids
ID = "id uid uuid guid key token nr no number nummer numero codigo hash ид 编号"
KNOWN = (
    "user uid player customer member subject participant patient buyer person subscriber student "
    "nutzer* benutzer* kunde kunden* usuario utilisateur utente cliente gebruiker uzytkownik* "
    "пользовател* клиент* 用户 ユーザ 사용자"
)
ANONYMOUS = (
    "visitor anonymous anon pseudo domain distinct stable client cookie device install "
    "besucher* visitante visiteur 访客"
)
PERSON = f"unit {KNOWN} {ANONYMOUS}"
OTHER_PERSON = "referr* invit* seller recipient manager driver host"
GROUP = (
    "account company org organization organisation workspace tenant team household store school "
    "clinic cluster konto firma cuenta empresa compte"
)
PLACE = "city region market geo dma district state country"
SESSION = "session visit sitzung* sesion"
EVENT_ID = "event insert message"
OCCASION = f"{EVENT_ID} exposure impression auction request row index unnamed log"
THING = (
    "product item sku page url campaign creative category experiment test variant variation "
    "rule flag feature app project stream country currency plan hash bucket seed agent type"
)

# Arms
ARM = (
    "variant variation arm treatment treat treated ab abtest is_control is_test holdout test_group "
    "experiment_group exp_group variante variacion testgruppe brazo tratamiento traitement "
    "wariant вариант 变体 バリアント"
)
MAYBE_ARM = (
    "bucket group version cell branch condition cohort assignment experiment test control "
    "exposed campaign recipe gruppe grupo groupe gruppo groep grupa группа 组 グループ 群 그룹"
)
NO_ARM = "product item sku app os browser sdk library age blood"
UNASSIGNED = "unassigned not_assigned excluded ineligible not_in not_enrolled missing"
SURE_CONTROL = (
    "control ctrl baseline holdout kontroll* controle controllo temoin kontrol* контрол* "
    "对照 対照 コントロール 대조"
)
CONTROL = f"{SURE_CONTROL} original default current old off none without placebo alt a 0 false no"
TREATED = (
    "treat* test variant* variation exposed challenger experiment* tratam* traitement prueba "
    "teste behandlung тест* 实验 テスト"
)
EXPERIMENT = "experiment exp test experimento experience эксперимент 实验 実験"
EXPERIMENT_NAME = f"{EXPERIMENT} feature flag gate ab id name key slug code"
EVENT = "event event_name event_type action activity type ereignis evento evenement событие 事件"
EXPOSURE = (
    "exposure* expose* assign* enrol* bucketed experiment* experience allocat* feature_flag "
    "zuweisung* asignac* exposi*"
)

# Times
TIME = (
    "exposed exposure assigned enrolled seen paid derived timestamp tstamp time ts datetime "
    "created at date dt day week zeit* datum fecha hora horodatage data jour tag дата время "
    "时间 日期 日時 日付"
)
WRITTEN = "updated modified loaded synced inserted ingested etl exported upload* processed"
NO_TIME = (
    "birth* dob signup signed registered registration since first_touch previous last expire* "
    "user_creation account_created geburt*"
)

# Outcomes
CONVERTED = "convert* conversion* konver* конверс* 转化 コンバージョン"
BUY = (
    f"{CONVERTED} purchas* order orders ordered bought buy* paid payment* transaction* sale sales "
    "booking* booked bestell* kauf* kaufe gekauft pedido* compra* commande* achat* ordini acquist* "
    "заказ* покупк* 订单 购买 注文 購入 구매"
)
GOAL = (
    "signup* sign_up signed_up subscribed subscription* lead leads trial* activat* upgrade* "
    "retention retained success* respon* complet* submit* donat* goal* outcome* checkout* "
    "install installs installed yes"
)
ACTION = "click* cart* view* pageview* open* engag* play* search* share* klick* clic* 点击"
BAD = (
    "refund* chargeback* cancel* churn* unsubscrib* return returns returned complain* error* "
    "crash* bounce* fail* dispute* ticket* erstatt* ruckerstatt* storn* retour* reembols* "
    "devoluc* rembours* возврат* 退款 返金"
)
LOGIN = (
    "login* logon* log_in logged signin* sign_in signed_in logout* auth authenticat* identif* "
    "identit* alias* mapping* link links stitch* session* first_visit anmeld* connexion* "
    "sesion* вход* 登录 ログイン"
)
LOGIN_DETAILS = "login* auth ip method provider mfa"
NEGATION = "not no non never"
ATTRIBUTES = (
    "users customers accounts members people profile* attribute* traits demograph* dim crm "
    "kunden nutzer usuarios clientes clients utilisateurs пользователи"
)
MONEY = (
    "revenue amount spent sales total gmv value spend price cents usd eur umsatz* betrag* preis "
    "importe monto ingreso* valor precio montant prix importo bedrag kwota сумма выручка "
    "金额 金額 売上 금액"
)
NO_MONEY = "discount tax shipping fee cost count num score rating time age quantity"
QUANTITY = "sum count num rounds views clicks sessions orders purchases seconds minutes duration"
SLOWNESS = "latency load ttfb lcp ms"
SCORE = "rating score nps csat"
STANDING = (
    "pre prior before previous lifetime ltv historic* existing returning new first bot internal "
    "employee verified premium feature age"
)
COUNT = (
    "users units visitors participants n count sessions visits clicks impressions sent trials "
    "nutzer besucher usuarios visitantes utilisateurs visiteurs пользователи 用户数"
)
SQUARES = "squares squared sq sumsq"
STATUS = "status state estado statut"
UNPAID = "cancel* fail* declined void* rejected abandoned expired draft unpaid refunded storniert"
PAID = "paid complete* succe* captured"
NOT_YET_PAID = "pending awaiting* incomplete"
REVISED = "updated modified changed"

# Segments
FIXED = (
    "browser platform device os country region market language locale gender sex "
    "gerat* land sprache navegador dispositivo pais idioma navigateur appareil pays langue "
    "браузер устройство страна 浏览器 设备 国家"
)
FIXED_VALUES = "chrome firefox safari edge ios android windows mobile desktop tablet male female"
CHANGING = "channel source medium plan tier segment"
LATER = (
    "status state outcome result last final current latest exit most top payment coupon promo "
    "reason"
)

PERSONAL = (
    "email mail phone telephone mobile msisdn ip ipaddress address street zip zipcode postcode "
    "postal first_name last_name full_name firstname lastname surname username user_name "
    "customer_name birth* dob ssn passport iban card password latitude longitude lat lon lng "
    "telefon* vorname nachname adresse anschrift correo apellido* direccion prenom телефон фио "
    "邮箱 电话 姓名 氏名 電話"
)
PERSONAL_ALONE = "name nombre nom nome имя"

_JOINED_ID = r"\b(user|client|visitor|customer|session|order|device|account|event|player)id\b"
_UNSPACED = "\u1100"


@cache
def words(name: str) -> tuple[str, ...]:
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])|(?<=[A-Za-z])(?=\d)|_", " ", name)
    return tuple(re.findall(r"[^\W_]+", re.sub(_JOINED_ID, r"\1 id", _folded(spaced))))


@cache
def strength(name: str, hints: str) -> int:
    """Zero where `name` has none of the hints."""
    said, ranked = f" {' '.join(words(name))} ", _patterns(hints)
    return next((len(ranked) - place for place, hint in enumerate(ranked) if hint in said), 0)


def says(name: str, *hints: str) -> bool:
    return any(strength(name, each) for each in hints)


def says_only(name: str, *hints: str) -> bool:
    """Whether each word is a hint. Of a nested field, only the last part counts."""
    own = words(name.rpartition(".")[2])
    return bool(own) and all(says(word, *hints) for word in own)


def slug(name: str) -> str:
    return re.sub(r"\W+", "_", name.lower()).strip("_") or "data"


def free(name: str, taken: Collection[str]) -> str:
    while name in taken:
        name += "_2"
    return name


@cache
def _patterns(hints: str) -> list[str]:
    def pattern(hint: str) -> str:
        if hint >= _UNSPACED:
            return hint
        return f" {hint[:-1]}" if hint.endswith("*") else f" {hint} "

    return [pattern(hint.replace("_", " ")) for hint in _folded(hints).split()]


def _folded(text: str) -> str:
    letters = unicodedata.normalize("NFKD", text.lower())
    return "".join(letter for letter in letters if not unicodedata.combining(letter))
