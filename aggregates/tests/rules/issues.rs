//! Finding, concluding and reopening an issue.

use counterfoil_aggregates::Refusal;
use counterfoil_aggregates::issue::IssueType::*;
use counterfoil_aggregates::issue::{
    Finding, Issue, IssueCommand, IssueCommand::*, IssueType, Note, Subject,
};

use crate::story::*;

fn find(kind: IssueType, actual: &str) -> IssueCommand {
    Find {
        subject: Subject::new("main", "P1"),
        finding: Finding::new(kind, "Found.").comparing("S1", actual),
    }
}

fn note(text: &str) -> Note {
    Note {
        by: "operator".into(),
        note: text.into(),
    }
}

fn clear(reason: &str) -> IssueCommand {
    Clear {
        reason: reason.into(),
    }
}

fn open(kind: IssueType) -> Story<Issue> {
    let mut issue = Story::<Issue>::blank();
    issue.when(clear("Nothing is open.")).nothing();
    issue.when(find(kind, "S2")).then(&["opened"], &[]);
    issue
}

#[test]
fn an_open_issue_takes_only_new_facts() {
    let mut issue = open(PaymentDuplicate);
    issue.when(find(PaymentDuplicate, "S2")).nothing();
    issue
        .when(find(PaymentDuplicate, "S3"))
        .then(&["extended"], &[]);
    issue.when(find(PaymentDuplicate, "S2")).nothing();
    issue.when(clear("One of them was returned.")).nothing();
}

#[test]
fn a_redelivered_fact_does_not_reopen_a_resolved_issue() {
    let mut issue = open(PaymentAmountMismatch);
    issue
        .when(Resolve(note("Checked.")))
        .then(&["resolved"], &[]);
    issue.when(find(PaymentAmountMismatch, "S2")).nothing();
    issue
        .when(find(PaymentAmountMismatch, "S3"))
        .then(&["reopened"], &[]);
    assert!(issue.state.is_open());
}

#[test]
fn a_fresh_observation_reopens_a_resolved_issue() {
    for kind in [
        PaymentQueryFailed,
        PaymentQueryConflict,
        StrandedRefundRejected,
    ] {
        let mut issue = open(kind);
        issue.when(clear("Answered.")).then(&["resolved"], &[]);
        issue.when(find(kind, "S2")).then(&["reopened"], &[]);
    }
}

#[test]
fn an_ignored_issue_stays_ignored_until_the_facts_differ() {
    let mut issue = open(PaymentQueryFailed);
    issue.when(Ignore(note("Known."))).then(&["ignored"], &[]);
    issue.when(find(PaymentQueryFailed, "S2")).nothing();
    issue.when(clear("Answered.")).nothing();
    issue
        .when(find(PaymentQueryFailed, "S3"))
        .then(&["reopened"], &[]);
}

#[test]
fn a_conclusion_needs_a_note_and_is_not_overwritten() {
    let mut issue = open(PaymentDuplicate);
    issue.refuses(Resolve(note("")), Refusal::TextRequired("note"));
    issue.refuses(Ignore(note(" \n")), Refusal::TextRequired("note"));
    issue.when(Resolve(note("Checked.")));
    issue.when(Resolve(note("Checked."))).nothing();
    issue.when(clear("Returned.")).nothing();
    issue.refuses(Resolve(note("Other.")), Refusal::IssueConcluded);
    issue
        .when(Comment(note("Other.")))
        .then(&["commented"], &[]);
    assert_eq!(issue.state.conclusion, Some((time(0), note("Checked."))));
}
