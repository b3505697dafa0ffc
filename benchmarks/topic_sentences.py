"""Sentences on ten topics, put together at random from phrases that a language model wrote."""

import numpy as np

# For each topic: who or what, does what, and things that may be mentioned.
TOPICS = {
    "cooking": (
        "The chef|My grandmother|A home cook|The baker|Our cookery teacher|The caterer|A kitchen apprentice",
        "simmered the sauce|kneaded the dough|chopped the onions|roasted a chicken|seasoned the soup"
        "|whisked the eggs|grilled the salmon|iced a cake|fried the dumplings",
        "fresh basil|a cast iron pan|olive oil|the hot oven|garlic butter|a new recipe|brown sugar|dinner",
    ),
    "football": (
        "The striker|Our goalkeeper|The referee|A young midfielder|The captain|The away team|The coach",
        "missed a penalty|scored twice|argued about offside|defended a corner|won the derby|took a free kick"
        "|hit the crossbar|lost the semi-final|changed formation",
        "extra time|the league table|a red card|the stadium|the cup final|the fans|a hat-trick|the pitch",
    ),
    "astronomy": (
        "The telescope|An astronomer|The space probe|The observatory|A stargazer|The orbiter|A cosmologist",
        "spotted a comet|mapped a galaxy|found an exoplanet|imaged Saturn|tracked an asteroid"
        "|recorded a supernova|studied a black hole|watched the eclipse|timed a pulsar",
        "the Milky Way|dark matter|a nebula|Jupiter's moons|starlight|the solar wind|a red dwarf|the orbit",
    ),
    "finance": (
        "The investor|A hedge fund|The central bank|Our broker|A bond trader|The lender|An equity analyst",
        "sold the shares|raised interest rates|hedged the currency|cut the dividend|bought treasuries"
        "|rebalanced the portfolio|refinanced the debt|forecast earnings|shorted the index",
        "inflation|the stock market|bond yields|a recession|capital gains|credit risk|profits|the dollar",
    ),
    "medicine": (
        "The surgeon|A nurse|My doctor|The cardiologist|A paramedic|The pharmacist|The clinic",
        "prescribed antibiotics|stitched the wound|diagnosed diabetes|ordered a biopsy|gave a vaccine"
        "|treated the fever|read the X-ray|examined the patient|adjusted the dose",
        "blood pressure|side effects|chest pain|an infection|the hospital ward|anaesthesia|symptoms|asthma",
    ),
    "programming": (
        "The developer|Our compiler|A software engineer|The test suite|A code reviewer|The script|A hacker",
        "found a bug|refactored the module|merged the branch|threw an exception|queried the database"
        "|patched the server|parsed the JSON|optimised a loop|deployed the app",
        "Python|a memory leak|the API|unit tests|a null pointer|source code|recursion|the Linux kernel",
    ),
    "music": (
        "The pianist|A jazz trio|The orchestra|Our singer|The drummer|A composer|The choir",
        "rehearsed a sonata|recorded an album|improvised a solo|tuned the guitar|sang the chorus"
        "|played an encore|changed key|performed a symphony|wrote a ballad",
        "the melody|a violin|the concert hall|minor chords|the rhythm|sheet music|harmony|the lyrics",
    ),
    "gardening": (
        "The gardener|My neighbour|A florist|The landscaper|An allotment holder|The nursery|A botanist",
        "pruned the roses|sowed the seeds|watered the ferns|planted tulips|weeded the border|mowed the lawn"
        "|trimmed the hedge|repotted an orchid|mulched the shrubs",
        "compost|the greenhouse|clay soil|aphids|seedlings|a flower bed|fertiliser|spring bulbs",
    ),
    "law": (
        "The judge|A defence lawyer|The jury|The prosecutor|A witness|The plaintiff|The supreme court",
        "dismissed the case|filed an appeal|reached a verdict|opposed bail|gave testimony|sued for damages"
        "|cited a precedent|heard the plea|challenged the warrant",
        "the trial|new evidence|a prison sentence|the statute|perjury|a subpoena|the defendant|the lawsuit",
    ),
    "travel": (
        "The tourist|A backpacker|Our tour guide|The airline|A passenger|The travel agent|A holidaymaker",
        "booked a hotel|missed the flight|lost the luggage|toured the old town|boarded the ferry"
        "|planned the itinerary|rented a beach villa|went sightseeing|took the night train",
        "a passport|the airport|a visa|souvenirs|the resort|a cruise|jet lag|a trip abroad",
    ),
}
_WHEN = ("", " yesterday", " again", " at last", " last week", " this morning", " too early", " on Friday")
_LINKS = ("because of", "despite", "and then asked about", "with no thought of", "after a talk about")
_FRAMES = (
    "I keep reading about {} and {}.",
    "What has {} to do with {}?",
    "Nobody told us about {}, let alone {}.",
    "Here is a short guide to {} and {}.",
    "She cares more about {} than about {}.",
    "First came {}, and later {}.",
)
STYLES = ("events", "mixed")


def sentences(n: int, style: str, seed: int = 0) -> tuple[list[str], np.ndarray]:
    """n sentences and their topics. In the mixed style, a third use frames that all topics share."""
    rng = np.random.default_rng(seed)
    phrases = [[part.split("|") for part in parts] for parts in TOPICS.values()]
    topics = np.arange(n) % len(phrases)
    texts = []
    for topic in topics:
        subjects, actions, things = phrases[topic]
        if style == "mixed" and rng.random() < 1 / 3:
            texts.append(rng.choice(_FRAMES).format(*rng.choice(things, 2, replace=False)))
            continue
        event = f"{rng.choice(subjects)} {rng.choice(actions)}{rng.choice(_WHEN)}"
        texts.append(f"{event} {rng.choice(_LINKS)} {rng.choice(things)}.")
    return texts, topics
