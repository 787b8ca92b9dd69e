// Seeded prose with ids and amounts in it. It compresses about as well as real records do, so a target
// that compresses its payloads gains no more here than in production.

const words = `the of and to a in was for that on with is it as at by from this be not we they have had but after
  customer order parcel refund invoice warehouse courier payment address account agent delivery label receipt
  supplier discount voucher balance card bank statement depot pallet carton lamp kettle monitor cable jacket chair
  blender battery charger manual warranty policy manager colleague neighbour driver photo email call message note
  arrived reported confirmed requested shipped returned replaced cancelled charged promised checked opened signed
  escalated declined approved scanned weighed packed delayed missed explained offered accepted disputed updated
  broken late missing damaged wrong duplicate partial urgent original second previous standard express fragile
  cracked dented sealed wet incomplete overdue pending eligible unhappy polite regional automatic annual spare
  yesterday today morning evening Monday Tuesday Wednesday Thursday Friday weekend twice again already still never
  before because although unless until while without between during under about against within through however
  Lyon Porto Leeds Gdansk Turin Ghent Malmo Graz Okafor Lindqvist Moreau Tanaka Haddad Novak Fernandez Whitlock
  tracking reference quantity serial postcode signature insurance customs deposit subscription renewal exchange
  inspection shortage stock shelf aisle route attempt window collection locker reception complaint apology credit`.split(
  /\s+/,
);

export function generateSeededText(seed: string, bytes: number): string {
  const random = createSeededRandom(seed);
  const getRandomInteger = (upperBound: number): number => Math.floor(random() * upperBound);
  let text = `${seed}:`;
  while (text.length < bytes) {
    const sample = random();
    if (sample < 0.03) text += ` A-${getRandomInteger(1e6)}`;
    else if (sample < 0.05) text += ` EUR ${getRandomInteger(900)}.${10 + getRandomInteger(90)}`;
    else if (sample < 0.06) text += ` ${getRandomInteger(2 ** 32).toString(16)}`;
    // Squaring favours the common words at the head of the list.
    else text += ` ${words[Math.floor(random() ** 2 * words.length)]}`;
    if (sample > 0.88) text += sample > 0.98 ? ".\n" : sample > 0.92 ? "." : ",";
  }
  return text.slice(0, bytes);
}

/** Xorshift, seeded by the FNV-1a hash of `seed`. */
function createSeededRandom(seed: string): () => number {
  let state = 0x811c9dc5;
  for (const character of seed) state = Math.imul(state ^ character.charCodeAt(0), 0x01000193);
  state ||= 1;
  return () => {
    state ^= state << 13;
    state ^= state >>> 17;
    state ^= state << 5;
    return (state >>> 0) / 2 ** 32;
  };
}
