//! The little that the extractive mode knows about English.

use std::collections::{HashMap, HashSet};
use std::sync::LazyLock;

use rust_stemmers::{Algorithm, Stemmer};

const STOP_WORDS: &str = "a about after all also am an and another any anyone are as at be because been before \
    being between both but by can could did do does doing done during each either for from had has have having he her \
    here him his how i if in into is it its may me might must my no nor not of off on onto or other our out over \
    own please shall she should so some such tell than that the their them then there these they this those \
    through to too under until up upon us very was we were what when where whether which while who whom whose \
    why will with within would you your many much";

/// Words that shape a question but that its answer has no reason to repeat.
const FRAMING: &str = "name call term word kind type sort form example way thing one two three part year date day \
    time long often old far big number amount percentage person people place happen occur take make get go give \
    use need know mean describe explain define definition consider refer say list find locate involve include \
    usual usually typically generally commonly mainly originally currently actually exactly approximately roughly \
    according besides able allow come result cause reason purpose like well else must work stand size most";

const NUMBERS: &str = "zero one two three four five six seven eight nine ten eleven twelve thirteen fourteen \
    fifteen sixteen seventeen eighteen nineteen twenty thirty forty fifty sixty seventy eighty ninety hundred \
    thousand million billion dozen half third quarter once twice single unlimited free none";

const TIMES: &str = "january february march april may june july august september october november december \
    monday tuesday wednesday thursday friday saturday sunday century decade era age year month week day hour \
    minute second night morning evening noon midnight daily nightly weekly monthly hourly yearly annually \
    spring summer autumn winter after before during when once until immediately";

/// Forms that the stemmer cannot join; the first of each group stands for the rest.
const IRREGULAR: &str = "begin began begun, become became, break broke broken, bring brought, build built, \
    buy bought, catch caught, child children, choose chose chosen, come came, deal dealt, die died dying death, \
    draw drew drawn, drive drove driven, eat ate eaten, fall fell fallen, fight fought, fly flew flown, \
    get got, give gave given, go went gone, grow grew grown growth, hold held, keep kept, know knew known, \
    lead led, lose lost loss, make made, man men, mean meant, meet met, pay paid payment, rise rose risen, \
    run ran, say said, see saw seen, sell sold sale, send sent, sing sang sung, sit sat, speak spoke spoken, \
    spend spent, stand stood, steal stole stolen, strike struck, take took taken, teach taught, think thought, \
    throw threw thrown, win won, woman women, write wrote written, born birth, marry marriage";

const SYNONYMS: &str = "begin start launch open commence, establish founded create form build, \
    end finish stop cease conclude, cost price fee charge pay, buy purchase acquire, large big huge, \
    largest biggest greatest, small little tiny, first earliest initial original, last final latest, \
    maximum max limit cap most, minimum min least, keep retain store retention, delete remove erase, \
    company firm business corporation, country nation, city town, employee staff worker, customer client user, \
    write author, invent develop devise design, die kill, win victory defeat, increase rise grow raise, \
    decrease fall reduce decline drop, change alter modify, help support assist aid, show display exhibit, \
    need require, allow permit let, main primary principal chief major, lead head leader, goal aim purpose, \
    guarantee promise commit, uptime availability, refund reimburse, cancel terminate, contact reach, \
    fast quick speed, tall height, population inhabitant resident, error failure fault, vacation holiday leave, live reside inhabit, donate gift give, \
    resign quit, choose select elect pick, respond reply answer response, headquarters based office";

type Set = LazyLock<HashSet<String>>;

pub(crate) fn stem(lower: &str) -> String {
    Stemmer::create(Algorithm::English).stem(regular(lower)).into_owned()
}

fn stems(list: &str) -> HashSet<String> {
    list.split_whitespace().map(stem).collect()
}

pub(crate) fn is_stop_word(lower: &str) -> bool {
    static SET: LazyLock<HashSet<&str>> = LazyLock::new(|| STOP_WORDS.split_whitespace().collect());
    SET.contains(lower)
}

pub(crate) fn is_framing(term: &str) -> bool {
    static SET: Set = LazyLock::new(|| stems(FRAMING));
    SET.contains(term)
}

pub(crate) fn is_number(term: &str) -> bool {
    static SET: Set = LazyLock::new(|| stems(NUMBERS));
    term.starts_with(|c: char| c.is_ascii_digit()) || SET.contains(term)
}

pub(crate) fn is_time(term: &str) -> bool {
    static SET: Set = LazyLock::new(|| stems(TIMES));
    SET.contains(term)
}

pub(crate) fn regular(lower: &str) -> &str {
    static FORMS: LazyLock<HashMap<&str, &str>> = LazyLock::new(|| {
        let groups = IRREGULAR.split(',').filter_map(|group| group.trim().split_once(' '));
        groups.flat_map(|(base, forms)| forms.split_whitespace().map(move |form| (form, base))).collect()
    });
    FORMS.get(lower).copied().unwrap_or(lower)
}

/// Words that often stand in for the word with this stem.
pub(crate) fn synonyms(term: &str) -> &'static [&'static str] {
    static GROUPS: LazyLock<HashMap<String, Vec<&str>>> = LazyLock::new(|| {
        let mut groups: HashMap<String, Vec<&str>> = HashMap::new();
        for group in SYNONYMS.split(',') {
            for word in group.split_whitespace() {
                groups.entry(stem(word)).or_default().extend(group.split_whitespace().filter(|w| *w != word));
            }
        }
        groups
    });
    GROUPS.get(term).map_or(&[], Vec::as_slice)
}
