export interface Claim {
  claimId: string;
  employee: string;
  cents: number;
}

const claims: Claim[] = Array.from({ length: 12 }, (_, index) => ({
  claimId: String(index + 1).padStart(3, "0"),
  employee: `employee-${(index % 4) + 1}`,
  cents: index === 6 ? 184_000 : 2500 + 150 * index,
}));

/** An in-memory mock of an expense system. Claim 003 has no receipt, and claim 007 exceeds its receipt. */
export class ClaimsRepository {
  /** By claim id. */
  readonly holdReasons = new Map<string, string>();

  async *listUnpaidClaims(): AsyncGenerator<Claim> {
    yield* claims.filter(({ claimId }) => !this.holdReasons.has(claimId));
  }

  findClaim(id: string): Claim | undefined {
    return claims.find(({ claimId }) => claimId === id);
  }

  findReceipt(claimId: string): { cents: number } | undefined {
    const claim = this.findClaim(claimId);
    return claim && claimId !== "003" ? { cents: claimId === "007" ? 18_400 : claim.cents } : undefined;
  }
}
